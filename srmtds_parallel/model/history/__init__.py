"""The history: what each entity of a log has done so far, as features of its next event.

    first events --choosing--> recipe
    rows --reading--> events --steps--> features, beside the rows
                               `-- a table of entities, and one of pairs

`History` takes events and labels, and `Questions` answers rows without changing it. A `Tracker` is
what a model has: it keeps the first events until they have settled the recipe.
"""
