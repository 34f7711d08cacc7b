/* The catalogue, in the order it is listed: RECIPE(x) names the ptx_recipe_x of a kernel's file. */
RECIPE(vector_add)
RECIPE(transformer_block)
RECIPE(decode_token)
RECIPE(repack)
RECIPE(sample_token)
