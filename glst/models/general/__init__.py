"""The model of any lake: a heat budget, corrected by networks that were trained across lakes."""
