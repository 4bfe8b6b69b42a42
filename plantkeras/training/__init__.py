"""The linear probe on a frozen backbone, and end-to-end training."""
