"""NMF, SVM and PageRank as the client sees them: what they take, and what they return."""
