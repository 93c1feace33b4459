from . import arrays as arrays
from . import kge as kge
from . import tagger as tagger
from .core.errors import EmbedlabError as EmbedlabError
from .core.reporter import Reporter as Reporter
from .core.table import EmbeddingTable as EmbeddingTable
