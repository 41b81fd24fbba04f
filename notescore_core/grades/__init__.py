"""From decisions to results: points, students and final grades."""
