"""Policy at work: the stored rules, who asks, the approval queue, and the gate that joins them."""
