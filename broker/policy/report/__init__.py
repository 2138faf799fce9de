"""What past prompts say about the rules: families of intent, and rules worth adopting."""
