from .data.dataset import Dataset as Dataset
from .normalising import Statistics as Statistics
from .normalising import normalise as normalise
from .probing.classifier import Classifier as Classifier
