from . import kge as kge
from . import records as records
from . import tagger as tagger
from .core.errors import EmbedlabError as EmbedlabError
from .core.reporter import Reporter as Reporter
from .core.table import EmbeddingTable as EmbeddingTable
