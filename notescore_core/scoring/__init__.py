"""From notes to spans, decisions and score sheets."""
