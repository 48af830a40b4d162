"""Names the standard splits that the command reads as they are distributed."""

# The corpus, its training file and its test file.
FILES = {
    "spanish": ("conll2002", "esp.train", "esp.testb"),
    "chunking": ("conll2000", "train.txt", "test.txt"),
    "scene": ("multilabel", "scene-train.arff", "scene-test.arff"),
    "yeast": ("multilabel", "yeast-train.arff", "yeast-test.arff"),
    "medical": ("multilabel", "medical-train.arff", "medical-test.arff"),
}
