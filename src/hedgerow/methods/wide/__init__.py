"""PRFGRSAE (Liu, Chen, Mao and Chen, 2023): selecting, encoding and growing forests on wide tables."""
