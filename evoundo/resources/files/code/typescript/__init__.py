"""Which TypeScript or JavaScript code depends on which name."""
