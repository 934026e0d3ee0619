"""The public interface for scripts and notebooks."""
