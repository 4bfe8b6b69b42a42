"""Detection of repeated views of one scene."""
