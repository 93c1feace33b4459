from .formats import read as read
from .formats import write as write
from .neighbours import similar as similar
