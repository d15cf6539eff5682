"""This package reads and writes data sets, and generates synthetic scenes and sentences."""
