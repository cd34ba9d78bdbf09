"""The classifiers that wrap a candidate, to move its threshold or to fit it on fewer rows."""
