"""The steps of `fine_tune`. These modules import torch."""
