"""What a server's module describes it with."""

from .install import JAVA, conda, maven, maven_archive
from .server import Server, answers, logged

__all__ = ["JAVA", "Server", "answers", "conda", "logged", "maven", "maven_archive"]
