"""A predictor's settled vote as an ONNX graph of standard operators. It needs the `onnx` extra.

    inputs ─> features ─> bins ─> trees ──────────────┐
                 ├─> linear model ────────────────────┼─> scores ─> probabilities, or a number
                 └─> categories' statistics, effects ─┘

The graph takes the kernels' own steps, in their precision, down to their series for e^x.
"""
