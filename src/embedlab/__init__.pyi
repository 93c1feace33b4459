from . import arrays as arrays
from . import kge as kge
from . import tagger as tagger
from . import vectors as vectors
from .core.errors import EmbedlabError as EmbedlabError
from .core.reporter import Reporter as Reporter
from .core.table import EmbeddingTable as EmbeddingTable
from .core.vectors import Vectors as Vectors
