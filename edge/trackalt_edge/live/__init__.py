"""Live truth: match it to the tracks, score the answers by it, and keep them right."""
