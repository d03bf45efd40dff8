"""Registration, the robust mean, and estimates of noise and quality. No TensorFlow."""
