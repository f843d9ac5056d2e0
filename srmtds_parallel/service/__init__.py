"""`serve`: a model that answers over HTTP and keeps learning. Importing this loads nothing heavy.

/predict -> serving replica -> answer --> store: waiting rows
                 ^  swap                      | by id
            standby replica <- queue <- store: log <- intake <- /labels, /learn
                 `-> checkpoint, which lets the log be cut
"""
