"""The calibration that heads share: scaling, the confidence threshold and out-of-distribution (OOD) detection."""
