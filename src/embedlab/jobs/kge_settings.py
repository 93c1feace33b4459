from embedlab.kge.settings import PrepareSettings

KgeTrainSettings = KgePredictSettings = PrepareSettings
