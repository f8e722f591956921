"""What a stream's own predictor serves."""
