"""The paper's experiments and figures, as uses of the public interface."""
