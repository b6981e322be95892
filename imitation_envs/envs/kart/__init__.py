"""Steer a kart round a track that floats in space."""
