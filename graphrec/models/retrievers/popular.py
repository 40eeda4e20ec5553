"""The baseline that any model should beat: the items with the most events."""

from graphrec.models.recipes import RetrieverRecipe, TrainingData
from graphrec.recall.arrays import Arrays
from graphrec.recall.popularity import Popular
from graphrec.recall.retriever import Retriever


class PopularRecipe(RetrieverRecipe):
    def count(self, data: TrainingData) -> Arrays:
        return {"counts": data.popularity}

    def open(self, arrays: Arrays, device: str) -> Retriever:
        return Popular(arrays["counts"])
