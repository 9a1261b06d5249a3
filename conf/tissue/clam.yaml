# The paper's recipe: CLAM's mask and patch test, with no quality control.
method: clam
