"""What each column does to a fitted model's scores: effects, reasons and the scorecard."""
