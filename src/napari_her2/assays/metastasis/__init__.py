"""Lymph-node metastases on H&E: run the model, apply the corrections, measure and stage."""
