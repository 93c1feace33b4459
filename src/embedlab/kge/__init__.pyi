from .graph import Graph as Graph
from .preparing import read_graph as read_graph
from .settings import PrepareSettings as PrepareSettings
