"""What an operator can see of a running agent: the meter, the log and explanations."""
