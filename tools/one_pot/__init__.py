"""The experiments of the one-pot denoising paper (Jin et al., BMVC 2022), at a small budget."""
