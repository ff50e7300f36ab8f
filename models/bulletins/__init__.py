"""The content of a bulletin, and the rules that keep it consistent with the guidance and the alerts."""
