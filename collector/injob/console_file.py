"""The file in which `ascdump exec --console` saves a job's stdout: the job's own bytes, and these words of ours."""

NAME = "ascdump_console.log"
#: Last in the file, unless its writer was killed. Whatever is unfinished before it will stay so.
END = b"[ascdump: the output has ended]\n"
UNSAVED = b"[ascdump: %d bytes of the output could not be saved]\n"
