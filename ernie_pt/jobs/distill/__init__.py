"""Trains a student from a teacher."""
