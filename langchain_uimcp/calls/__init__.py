"""From what the model wrote to what runs: translation, repair, the reading rule and admission."""
