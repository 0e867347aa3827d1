"""The convex solvers behind the linear models, the linear SVM and PCA."""
