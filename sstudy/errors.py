"""The errors and warnings that sstudy raises. Each message names its cause."""


class SstudyError(Exception):
    """Base of the errors that the command line prints without a traceback."""


class StudyError(SstudyError, ValueError):
    """A study is defined, or asked for, in a way that cannot work."""


class CodeChangedError(StudyError):
    """The stored results were made by other code."""


class OutputError(StudyError):
    """A replication returned something that cannot be stored."""


class StoreError(SstudyError):
    """A store cannot be opened, read or written."""


class WorkerError(SstudyError):
    """Workers cannot be placed or started."""


class SstudyWarning(UserWarning):
    """Base of the warnings about results."""


class IncompleteWarning(SstudyWarning):
    """Some replications failed, have not run, or gave no finite value."""
