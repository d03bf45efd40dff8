"""Images and their metadata. Nothing here imports TensorFlow."""

from opd_tf.files.reader import open_file, open_stack, read_image
from opd_tf.files.stack import Metadata, Stack
from opd_tf.files.writer import write_stack

__all__ = ["Metadata", "Stack", "open_file", "open_stack", "read_image", "write_stack"]
