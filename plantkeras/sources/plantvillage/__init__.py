"""The PlantVillage dataset: its download, leaf map and shot numbers."""
