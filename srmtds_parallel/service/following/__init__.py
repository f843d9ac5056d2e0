"""A replica: it answers from its leader's latest model, and passes all that must be kept on."""
