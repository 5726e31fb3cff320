"""The CNN-LSTM and the SVM in Keras."""
