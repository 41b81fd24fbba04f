"""Speed and accuracy measurements behind the figures in docs/."""
