model: imported
