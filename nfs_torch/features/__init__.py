"""From a record to model inputs, using nothing from the future."""
