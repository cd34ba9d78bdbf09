"""The steps of `CertifiedClassifier.fit`: split the rows, search, and certify the winner."""
