"""The history of a forecast, whose entities are *series*: each one's latest values, step by step.

    events and labels --> grid --> rings --> features --> scaling --> the pipeline

A row's features are a function of the values up to its *cutoff*, which is its time less the
horizon. So it makes no difference whether later values have come, or in which order rows are asked.
"""
