"""What a sentence says of a finding: whether, of whom, how surely, how much and where. No model is involved."""
