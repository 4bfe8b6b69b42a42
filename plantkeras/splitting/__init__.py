"""Every split rule: of labels, masks, small sources and folds, and what earlier or interrupted runs trained on."""
